// One reviewer's order of pairs, and their answers. `review/answers.py` joins answers in the same way.

const review = JSON.parse(one("#content").textContent);
const PREFIX = `liftcheck ${review.id} `;

function personOf(typed) {
  let name = typed.normalize("NFKC");
  if (/[ıİşŞğĞ]/.test(name)) name = name.replaceAll("I", "ı");
  const folded = name.split("ı").map((part) => part.toUpperCase().toLowerCase()).join("ı");
  return folded.replaceAll("i\u0307", "i").trim().split(/\s+/).join(" ");
}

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

/** A browser may refuse its storage, even to a mere look. */
function storageOf(name, prefix = PREFIX) {
  const attempt = (action, otherwise) => {
    try {
      return action(window[name]);
    } catch {
      return otherwise;
    }
  };
  return {
    get: (key) => attempt((storage) => JSON.parse(storage.getItem(prefix + key)), null),
    set: (key, value) => attempt((storage) => (storage.setItem(prefix + key, JSON.stringify(value)), true), false),
    remove: (key) => attempt((storage) => storage.removeItem(prefix + key)),
    endingsOf: (start) =>
      attempt(Object.keys, [])
        .filter((key) => key.startsWith(prefix + start))
        .map((key) => key.slice((prefix + start).length)),
  };
}

const inBrowser = storageOf("localStorage");
const inTab = storageOf("sessionStorage");
/** Answers that liftcheck may lack, of any review that was served at this address. */
const outbox = storageOf("localStorage", "liftcheck outbox ");

const nameUnder = (key) => inBrowser.get(`name of ${key}`) ?? key;

const blankAnswer = () => ({ at: 0, choices: {}, flags: {}, marks: [], note: "", notes: {}, times: {} });
const flagged = (answer, question) => (Object.hasOwn(answer.flags, question) ? answer.flags[question] : []);

/** Each vote, flag, mark and note of an answer, by its key in `times`. */
function partsOf({ choices, flags, marks, note, notes = {} }) {
  const parts = new Map();
  for (const [name, value] of Object.entries(choices)) parts.set(`choice ${name}`, { kind: "choice", name, value });
  for (const [name, outputs] of Object.entries(flags)) {
    for (const value of outputs) parts.set(`flag ${value} ${name}`, { kind: "flag", name, value });
  }
  for (const value of marks) {
    const { output, first, last, file = "", question: name } = value;
    parts.set(`mark ${output} ${first}-${last} ${file} ${name}`, { kind: "mark", name, value });
  }
  for (const [name, value] of Object.entries(Object.keys(notes).length ? notes : { "": note })) {
    if (value) parts.set(`note ${name}`, { kind: "note", name, value });
  }
  return parts;
}

function wholeOf(parts, at, times) {
  const answer = { ...blankAnswer(), at, times };
  const flag = (name, output) => (answer.flags[name] = [...new Set([...flagged(answer, name), output])]);
  for (const { kind, name, value } of parts) {
    if (kind === "mark") answer.marks.push(value);
    if (kind === "mark" || kind === "flag") flag(name, value.output ?? value);
    else answer[`${kind}s`][name] = value;
  }
  answer.note = [...new Set(Object.keys(answer.notes).sort().map((id) => answer.notes[id]))].join("\n\n");
  return answer;
}

const timesOf = (answer) => ({
  ...Object.fromEntries([...partsOf(answer).keys()].map((key) => [key, answer.at])),
  ...answer.times,
});

/** Part by part, the later stands, whichever tab or device it came from. */
function merged(kept, given) {
  const [before, after] = [kept, given].map((answer) => ({ parts: partsOf(answer), times: timesOf(answer) }));
  const time = ({ times }, key, { kind, name }) =>
    Math.max(times[key] ?? -1, (["flag", "mark"].includes(kind) ? times[`flags ${name}`] : null) ?? -1);
  const standing = [...new Map([...before.parts, ...after.parts])].map(([key, part]) =>
    (time(after, key, part) >= time(before, key, part) ? after : before).parts.get(key));
  const times = { ...before.times };
  for (const [key, at] of Object.entries(after.times)) times[key] = Math.max(at, times[key] ?? at);
  return wholeOf(standing.filter(Boolean), Math.max(kept.at, given.at), times);
}

class Sheet {
  answers = {};
  /** The pairs whose answers liftcheck has not confirmed, or that are in no download yet. */
  undelivered = new Set();
  isInBrowser = true;

  constructor(reviewer) {
    this.reviewer = reviewer;
    this.person = personOf(reviewer);
    this.reread();
    for (const pair of Object.keys(this.answers)) this.undelivered.add(pair);
  }

  /** Takes in what other tabs of this browser have kept. */
  reread() {
    this.merge(inTab.get(`answers of ${this.person}`));
    for (const name of inBrowser.endingsOf("answers of ")) {
      if (personOf(nameUnder(name)) === this.person) this.merge(inBrowser.get(`answers of ${name}`));
    }
  }

  merge(others) {
    for (const [pair, answer] of Object.entries(others ?? {})) {
      this.answers[pair] = merged(this.answers[pair] ?? blankAnswer(), answer);
    }
  }

  of(pair) {
    return this.answers[pair.id] ?? blankAnswer();
  }

  isAnswered(pair) {
    const chosen = this.answers[pair.id]?.choices;
    const asked = pair.questions.filter(({ kind }) => kind === "choice");
    return Boolean(chosen) && asked.every(({ id }) => Object.hasOwn(chosen, id));
  }

  change(pair, edit) {
    this.reread();
    const old = this.of(pair);
    const edited = { ...structuredClone(old), note: "" };
    edit(edited);
    const [before, after] = [old, edited].map(partsOf);
    const at = Math.max(Date.now(), old.at + 1);
    for (const key of [...before.keys(), ...after.keys()]) {
      if (JSON.stringify(before.get(key)) !== JSON.stringify(after.get(key))) edited.times[key] = at;
    }
    this.answers[pair.id] = wholeOf(after.values(), at, edited.times);
    this.undelivered.add(pair.id);
    // Browsers promise nothing about local storage at a file's address, so the tab keeps a copy.
    inTab.set(`answers of ${this.person}`, this.answers);
    this.isInBrowser =
      inBrowser.set(`answers of ${this.person}`, this.answers) && inBrowser.set(`name of ${this.person}`, this.reviewer);
    if (review.served) outbox.set(`${review.id} ${this.person}`, this.file());
  }

  file(pairs = Object.keys(this.answers)) {
    const { schema, run } = review;
    const answers = Object.fromEntries(pairs.map((pair) => [pair, this.answers[pair]]));
    return JSON.stringify({ schema, format: "liftcheck-answers", run, reviewer: this.reviewer, answers }, null, 1);
  }
}

/** Everyone who has answered in this browser, since any of them may have answers to deliver. */
const sheets = new Map();

function sheetOf(reviewer) {
  const person = personOf(reviewer);
  if (!sheets.has(person)) sheets.set(person, new Sheet(reviewer));
  return sheets.get(person);
}

for (const name of inBrowser.endingsOf("answers of ")) sheetOf(nameUnder(name));
