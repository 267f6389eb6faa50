"""Draws the first pages of a PDF as images in the current folder, and prints how many it has.

Usage: draw_pdf.py FILE MOST
"""

import io
import math
import re
import sys
from pathlib import Path

import pypdfium2

# Models scale a larger image down.
WIDTH, HEIGHT, MOST_PIXELS_A_POINT = 1400, 1560, 1.8
PNG_BYTES = 500_000


def main(name: str, most: int) -> None:
    pdf = pypdfium2.PdfDocument(name)
    pdf.init_forms()
    # LibreOffice fits a very long sheet on a page by a larger unit, which PDFium ignores.
    unit = max(
        map(int, re.findall(rb"/UserUnit ([1-9]\d{0,2})", Path(name).read_bytes())), default=1
    )
    count = 0
    for page in pdf:
        width, height = page.get_size()
        scale = min(MOST_PIXELS_A_POINT * unit, WIDTH / width)
        # A sheet of a workbook is one page, however long.
        strips = math.ceil(height * scale / HEIGHT)
        for strip in range(min(strips, most - count)):
            above, below = height * strip / strips, height * (strips - strip - 1) / strips
            image = page.render(scale=scale, crop=(0, below, 0, above)).to_pil()
            image.save(png := io.BytesIO(), "PNG")
            if png.tell() <= PNG_BYTES:
                Path(f"page-{count + strip:03}.png").write_bytes(png.getvalue())
            else:
                image.convert("RGB").save(f"page-{count + strip:03}.jpg", quality=80)
        count += strips
    sys.stdout.write(str(count))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
