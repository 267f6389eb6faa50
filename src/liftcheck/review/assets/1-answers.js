// One reviewer's order of pairs, and the keeping of their answers.

const review = JSON.parse(one("#content").textContent);

const personOf = (name) => name.toLowerCase().trim().split(/\s+/).join(" ");

/** FNV-1a, then mixed so that names which differ in one letter share nothing. */
function hash(text) {
  let value = 0x811c9dc5;
  for (const letter of text) value = Math.imul(value ^ letter.codePointAt(0), 0x01000193);
  value = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  value = Math.imul(value ^ (value >>> 13), 0xc2b2ae35);
  return (value ^ (value >>> 16)) >>> 0;
}

/** The order of pairs and sides follows from the name alone, so a reload keeps it. */
function shuffledFor(name) {
  const shuffled = (items) =>
    items
      .map((item) => [hash(`${personOf(name)} ${item.id}`), item])
      .sort(([left], [right]) => left - right)
      .map(([, item]) => item);
  return shuffled(review.pairs).map((pair) => ({ ...pair, outputs: shuffled(pair.outputs) }));
}

function report(trouble) {
  one("#trouble").textContent = trouble;
  one("#trouble").hidden = !trouble;
}

function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(`liftcheck ${review.id} ${key}`));
  } catch {
    return null;
  }
}

function remember(key, value) {
  try {
    localStorage.setItem(`liftcheck ${review.id} ${key}`, JSON.stringify(value));
  } catch {
    if (!review.served) report("This browser keeps nothing. Download your answers before you leave.");
  }
}

class Sheet {
  answers = {};

  constructor(reviewer) {
    this.reviewer = reviewer;
    this.key = `answers of ${personOf(reviewer)}`;
    this.merge(recall(this.key));
  }

  /** Keeps the later answer to each pair, whichever tab or browser it was given in. */
  merge(others) {
    for (const [pair, answer] of Object.entries(others ?? {})) {
      if (answer.at > (this.answers[pair]?.at ?? -1)) this.answers[pair] = answer;
    }
  }

  of(pair) {
    return this.answers[pair.id] ?? { at: 0, choices: {}, flags: {}, marks: [], note: "" };
  }

  isAnswered(pair) {
    const chosen = this.answers[pair.id]?.choices;
    const asked = pair.questions.filter(({ kind }) => kind === "choice");
    return Boolean(chosen) && asked.every(({ id }) => Object.hasOwn(chosen, id));
  }

  change(pair, edit) {
    this.merge(recall(this.key));
    const answer = this.of(pair);
    edit(answer);
    answer.at = Math.max(Date.now(), answer.at + 1);
    this.answers[pair.id] = answer;
    remember(this.key, this.answers);
    // After a failure, everything is sent again.
    this.send(one("#trouble").hidden ? { [pair.id]: answer } : this.answers);
  }

  file(answers = this.answers) {
    const { schema, run } = review;
    const content = { schema, format: "liftcheck-answers", run, reviewer: this.reviewer, answers };
    return JSON.stringify(content, null, 1);
  }

  download() {
    this.merge(recall(this.key));
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([this.file()], { type: "application/json" }));
    link.download = `answers-${personOf(this.reviewer).replace(/[^\p{L}\p{N}]+/gu, "-")}.json`;
    link.click();
  }

  async sync() {
    const response = await this.ask(`/answers?${new URLSearchParams({ reviewer: this.reviewer })}`);
    this.merge(await response?.json());
    if (Object.keys(this.answers).length) await this.send(this.answers);
  }

  send(answers) {
    const headers = { "Content-Type": "application/json" };
    return this.ask("/answers", { method: "POST", headers, body: this.file(answers) });
  }

  async ask(path, options) {
    if (!review.served) return null;
    try {
      const response = await fetch(path, options);
      if (!response.ok) throw new Error(await response.text());
      report("");
      return response;
    } catch (error) {
      report(`liftcheck did not get your answers (${error.message}). Download them before you leave.`);
      return null;
    }
  }
}
