// Draws one pair and its questions. Text only ever enters the page as text nodes.

const LETTERS = ["A", "B"];
// Chinese and Japanese have no spaces, so each of their characters can be marked alone.
const WORD = /[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+/gu;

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
    one("#note").value = sheet.of(pair).note;
    one("#note").oninput = ({ target }) => this.change((answer) => (answer.note = target.value.toWellFormed()));
    this.update();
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
    const files = output.files.map(({ path, text }) =>
      element("details", { open: output.files.length <= 3 && Boolean(text) },
        element("summary", {}, path),
        element("div", { className: "text well" }, text || "Empty, or not text.")));
    const card = element("section", { className: "card output" },
      element("h2", {}, `Output ${LETTERS[at]}`),
      output.text ? this.words(output) : element("p", { className: "muted" }, "The reply is empty."),
      ...files);
    const main = this.pair.questions.find(({ kind }) => kind === "choice");
    this.updates.push(({ choices }) => card.classList.toggle("chosen", choices[main?.id] === output.id));
    return card;
  }

  words(output) {
    const text = element("p", { className: "text prose" });
    if (!this.marking) return Object.assign(text, { textContent: output.text });
    const found = [...output.text.matchAll(WORD)];
    let end = 0;
    const words = found.map((word, at) => {
      const span = element("span", { className: "word", role: "button", tabIndex: at ? -1 : 0 }, word[0]);
      span.onclick = () => this.change((answer) => this.toggleWord(answer, output, found, at));
      span.onkeydown = (event) => onWordKey(event, words, at);
      text.append(output.text.slice(end, word.index), span);
      end = word.index + word[0].length;
      return span;
    });
    this.updates.push((answer) => {
      const marked = this.markedWords(answer, output);
      words.forEach((span, at) => (span.ariaPressed = marked.has(at)));
    });
    return text;
  }

  isMarkOn = (output) => (mark) => mark.output === output.id && mark.question === this.marking.id;

  markedWords(answer, output) {
    const places = ({ first, last }) => Array.from({ length: last - first + 1 }, (_, n) => first + n);
    return new Set(answer.marks.filter(this.isMarkOn(output)).flatMap(places));
  }

  /** Neighbouring words join into one phrase. */
  toggleWord(answer, output, found, at) {
    const marked = this.markedWords(answer, output);
    if (!marked.delete(at)) marked.add(at);
    answer.marks = answer.marks.filter((mark) => !this.isMarkOn(output)(mark));
    for (const first of [...marked].sort((left, right) => left - right)) {
      if (marked.has(first - 1)) continue;
      let last = first;
      while (marked.has(last + 1)) last += 1;
      const text = output.text.slice(found[first].index, found[last].index + found[last][0].length);
      answer.marks.push({ question: this.marking.id, output: output.id, first, last, text });
    }
    setFlag(answer, this.marking.id, output.id, marked.size > 0);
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

const flagged = (answer, question) => (Object.hasOwn(answer.flags, question) ? answer.flags[question] : []);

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
