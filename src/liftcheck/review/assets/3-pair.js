// Draws one pair and its questions. Text only ever enters the page as text nodes.

const LETTERS = ["A", "B"];
// Chinese and Japanese have no spaces, so each of their characters can be marked alone. Nor have
// Thai, Lao, Burmese and Khmer, whose words the browser knows.
const IDEOGRAPHS = "\\u3040-\\u30ff\\u3400-\\u9fff";
const WORD = new RegExp(`[${IDEOGRAPHS}]|[^\\s${IDEOGRAPHS}]+`, "gu");
const UNSPACED = /[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]/u;
const FILES_OPEN_AT_FIRST = 3;

function wordsOf(text) {
  const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
  return [...text.matchAll(WORD)].flatMap(({ 0: word, index }) =>
    (UNSPACED.test(word) ? [...segmenter.segment(word)] : [{ segment: word, index: 0 }]).map((part) => ({
      start: index + part.index,
      end: index + part.index + part.segment.length,
    })));
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

class PairView {
  constructor(pair, sheet, onChange) {
    Object.assign(this, { pair, sheet, onChange });
    this.markable = pair.questions.filter(({ kind }) => kind === "mark");
    this.marking = this.markable[0];
    this.updates = [];
    for (const part of ["channel", "history", "request", "original", "follow-ups"]) {
      one(`#${part}`).textContent = pair[part];
      one(`#${part}-row`).hidden = !pair[part];
    }
    one("#outputs").replaceChildren(...pair.outputs.map((output, at) => this.output(output, at)));
    one("#questions").replaceChildren(...pair.questions.map((question) => this.question(question)));
    const original = (file) => fileView(pair.originalFiles, file, () => plain(file.text, "well"));
    one("#original-files").replaceChildren(...pair.originalFiles.map(original));
    one("#original-files-row").hidden = !pair.originalFiles.length;
    this.notes();
    this.update();
  }

  /** One field, unless this person began a note on each of several devices. */
  notes() {
    const fields = new Map();
    const add = (id) => {
      const field = element("textarea", { rows: 2, maxLength: 4000, dir: "auto", ariaLabel: "Note" });
      if (!fields.size) field.id = "note";
      field.oninput = () => this.change((answer) => (answer.notes[id] = field.value.toWellFormed()));
      fields.set(id, field);
      one("#notes").append(field);
    };
    one("#notes").replaceChildren();
    add(Object.keys(this.sheet.of(this.pair).notes)[0] ?? Math.random().toString(36).slice(2));
    this.updates.push(({ notes }) => {
      for (const id of Object.keys(notes)) if (!fields.has(id)) add(id);
      for (const [id, field] of fields) if (field.value !== (notes[id] ?? "")) field.value = notes[id] ?? "";
    });
  }

  change(edit) {
    this.sheet.change(this.pair, edit);
    this.update();
    this.onChange();
  }

  update() {
    for (const update of this.updates) update(this.sheet.of(this.pair));
  }

  output(output, at) {
    const words = (file, text, look) => this.words({ output: output.id, file, text }, look);
    const files = output.files.map((file) =>
      file.state
        ? element("p", { className: "path muted" }, `${file.path}: ${file.state}`)
        : fileView(output.files, file, () => words(file.path, file.text, "well")));
    const earlier = output.earlier.flatMap(([reply, followUp], turn) => [
      words(`(reply ${turn + 1})`, reply, "prose"),
      element("div", { className: "follow-up" }, element("h3", { className: "label" }, "Then asked"), plain(followUp, "")),
    ]);
    const card = element("section", { className: "card output" },
      element("h2", {}, `Output ${LETTERS[at]}`),
      ...earlier,
      output.text ? words("", output.text, "prose") : element("p", { className: "muted" }, "The reply is empty."),
      ...files);
    const main = this.pair.questions.find(({ kind }) => kind === "choice");
    this.updates.push(({ choices }) => card.classList.toggle("chosen", choices[main?.id] === output.id));
    return card;
  }

  /** `source` is a reply or a file: its output, its path and its text. */
  words(source, look) {
    if (!this.marking) return plain(source.text, look);
    const text = plain("", look);
    const found = wordsOf(source.text);
    const words = found.map(({ start, end }, at) => {
      const span = element("span", { className: "word", role: "button", tabIndex: at ? -1 : 0 }, source.text.slice(start, end));
      span.onclick = () => this.change((answer) => this.toggleWord(answer, source, found, at));
      span.onkeydown = (event) => onWordKey(event, words, at);
      text.append(source.text.slice(found[at - 1]?.end ?? 0, start), span);
      return span;
    });
    const update = (answer) => {
      const marked = this.markedWords(answer, source, found);
      words.forEach((span, at) => (span.ariaPressed = marked.has(at)));
    };
    this.updates.push(update);
    update(this.sheet.of(this.pair));
    return text;
  }

  isMarkOn = (output) => (mark) => mark.output === output && mark.question === this.marking.id;
  isMarkIn = ({ output, file }) => (mark) => this.isMarkOn(output)(mark) && (mark.file ?? "") === file;

  markedWords(answer, source, found) {
    const marked = new Set();
    for (const mark of answer.marks.filter(this.isMarkIn(source))) {
      const guess = mark.start ?? found[mark.first]?.start ?? 0;
      const from = source.text.startsWith(mark.text, guess) ? guess : source.text.indexOf(mark.text);
      found.forEach(({ start, end }, at) => from >= 0 && end > from && start < from + mark.text.length && marked.add(at));
    }
    return marked;
  }

  /** Neighbouring words join into one phrase. */
  toggleWord(answer, source, found, at) {
    const { output, file } = source;
    const marked = this.markedWords(answer, source, found);
    if (!marked.delete(at)) marked.add(at);
    answer.marks = answer.marks.filter((mark) => !this.isMarkIn(source)(mark));
    for (const first of [...marked].sort((left, right) => left - right)) {
      if (marked.has(first - 1)) continue;
      let last = first;
      while (marked.has(last + 1)) last += 1;
      const { start } = found[first];
      const text = source.text.slice(start, found[last].end);
      answer.marks.push({ question: this.marking.id, output, first, last, text, file, start });
    }
    setFlag(answer, this.marking.id, output, answer.marks.some(this.isMarkOn(output)));
  }

  question(question) {
    const options = this.pair.outputs.map(({ id }, at) => this.option(question, id, LETTERS[at]));
    if (question.kind === "choice") options.push(this.option(question, review.noPreference, "No preference"));
    if (question.kind === "mark" && this.markable.length > 1) options.push(this.pen(question));
    const hint = {
      choice: "",
      flag: "Tick any that it applies to.",
      mark: "Click the words in the output, or reach them with Tab, the arrows and Space.",
    }[question.kind];
    return element("div", { className: "question", role: "group", ariaLabel: question.text },
      element("span", {}, question.text, element("small", { className: "muted" }, hint)),
      element("div", { className: "options" }, ...options));
  }

  option({ id, kind }, value, label) {
    const isChoice = kind === "choice";
    const input = element("input", { type: isChoice ? "radio" : "checkbox", name: `question ${id}` });
    input.onchange = () =>
      this.change((answer) => (isChoice ? (answer.choices[id] = value) : setFlag(answer, id, value, input.checked)));
    this.updates.push((answer) => {
      input.checked = isChoice ? answer.choices[id] === value : flagged(answer, id).includes(value);
    });
    return element("label", {}, input, label);
  }

  /** Where several questions ask for words, this picks the one that a click marks for. */
  pen(question) {
    const input = element("input", { type: "radio", name: "pen", checked: question === this.marking });
    input.onchange = () => {
      this.marking = question;
      this.update();
    };
    return element("label", {}, input, "Mark for this");
  }
}

const plain = (text, look) => element("p", { className: `text ${look}` }, text);

/** A file's text is drawn when it is first opened, since each of its words may be an element. */
function fileView(among, { path, text, save, images = [], note }, draw) {
  const link = element("a", { className: "save", href: save, download: path.split("/").at(-1) }, "Save");
  const view = element("details", {}, element("summary", { className: "path" }, path, ...(save ? [" ", link] : [])));
  const fill = () => {
    if (view.children.length > 1) return;
    const pages = images.map((src, at) => element("img", { src, alt: `Page ${at + 1} of ${path}` }));
    if (pages.length) view.append(element("div", { className: "pages", tabIndex: 0, title: "Click to enlarge" }, ...pages));
    if (note) view.append(plain(note, "muted"));
    if (!pages.length) view.append(text ? draw() : note ? "" : plain("Empty.", "well"));
    else if (text) view.append(fileView(null, { path: "Its text", text }, draw));
  };
  view.ontoggle = fill;
  if (images.length || ((text || note) && among?.length <= FILES_OPEN_AT_FIRST)) {
    view.open = true;
    fill();
  }
  return view;
}

function setFlag(answer, question, output, on) {
  answer.flags[question] = flagged(answer, question).filter((id) => id !== output);
  if (on) answer.flags[question].push(output);
  else answer.marks = answer.marks.filter((mark) => mark.question !== question || mark.output !== output);
}

function onWordKey(event, words, at) {
  const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (step) words[at + step]?.focus();
  else if (event.key === " " || event.key === "Enter") words[at].click();
  else return;
  event.preventDefault();
}
