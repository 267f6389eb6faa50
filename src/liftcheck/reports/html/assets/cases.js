/** In a large run, a case's trials stay unparsed text until someone opens it. */
function unpack(row) {
  const packed = one(":scope > script", row);
  if (packed) packed.outerHTML = packed.textContent;
}

/** Shows one sample in each arm that has it. */
function showSample(row, sample) {
  unpack(row);
  for (const side of all(".side", row)) {
    if (!one(`.trial[data-sample="${sample}"]`, side)) continue;
    for (const trial of all(".trial", side)) trial.hidden = trial.dataset.sample !== sample;
    for (const button of all(".picker button", side)) {
      button.ariaPressed = button.dataset.sample === sample;
    }
  }
}

function setUpFilters(grid) {
  const rows = all(".case", grid);
  const buttons = all("[data-filter]", grid);
  const [tag, search, more] = ["select", "[type=search]", ".more"].map((part) => one(part, grid));
  const page = Number(grid.dataset.page);
  let filter = "";
  let limit = page;

  const fits = (row, wanted) =>
    (!filter || row.dataset.filters.split(" ").includes(filter)) &&
    (!tag.value || row.dataset.tags?.split("\n").includes(tag.value)) &&
    (!wanted || one(".name", row).textContent.toLowerCase().includes(wanted));

  function show(most) {
    limit = most;
    const wanted = search.value.trim().toLowerCase();
    const found = rows.filter((row) => fits(row, wanted));
    const shown = new Set(found.slice(0, limit));
    for (const row of rows) row.hidden = !shown.has(row);
    for (const button of buttons) button.ariaPressed = button.dataset.filter === filter;
    more.hidden = found.length <= limit;
    one("[role=status]", grid).textContent =
      found.length ? `Showing ${shown.size} of ${found.length}` : "No case matches.";
  }

  for (const button of buttons) {
    button.addEventListener("click", () => {
      filter = button.dataset.filter;
      show(page);
    });
  }
  for (const field of [tag, search]) field.addEventListener("input", () => show(page));
  more.addEventListener("click", () => show(limit * 2));
  show(page);
}

function onClick(event) {
  const link = event.target.closest("a[href^='#']");
  if (link) reveal(link.hash);
  const row = event.target.closest(".case");
  if (!row) return;
  unpack(row);
  const picked = event.target.closest(".square[data-sample], .picker button");
  if (!picked) return;
  event.preventDefault();
  row.open = true;
  showSample(row, picked.dataset.sample);
}

/** Opens the case that a link names, whatever the filters hide. */
function reveal(hash) {
  const row = document.getElementById(hash.slice(1));
  if (!row?.matches(".case")) return;
  unpack(row);
  row.hidden = false;
  row.open = true;
  row.scrollIntoView();
}

function onKey(event) {
  if (isTyping(event)) return;
  const step = { j: 1, k: -1 }[event.key];
  if (step) {
    const rows = all(".case:not([hidden])");
    const at = rows.indexOf(event.target.closest(".case"));
    rows[at < 0 ? 0 : at + step]?.firstElementChild.focus();
  } else if (event.key === "/") {
    event.preventDefault();
    one("[type=search]", event.target.closest("article") ?? document)?.focus();
  } else if (event.key === "Escape") {
    const row = event.target.closest(".case");
    row?.removeAttribute("open");
    row?.firstElementChild.focus();
  }
}

function onSwitch(event) {
  if (!event.target.matches(".switch input")) return;
  event.target.closest(".body").classList.toggle("plain", !event.target.checked);
}

all(".grid").forEach(setUpFilters);
document.addEventListener("click", onClick);
document.addEventListener("keydown", onKey);
document.addEventListener("change", onSwitch);
document.addEventListener("toggle", (event) => unpack(event.target), true);
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);
