// From the reviewer's name, through the pairs, to the end.

let pairs = [];
let view = null;
let position = 0;
let turnedSinceFirstClick = false;

function showOnly(screen) {
  for (const id of ["welcome", "pair", "done"]) one(`#${id}`).hidden = id !== screen;
  for (const id of ["download", "progress", "count", "who"]) one(`#${id}`).hidden = screen === "welcome";
  scrollTo(0, 0);
  turnedSinceFirstClick = true;
}

const firstOpen = () => pairs.findIndex((pair) => !sheet.isAnswered(pair));

function showProgress() {
  const answered = pairs.filter((pair) => sheet.isAnswered(pair)).length;
  Object.assign(one("#progress"), { max: pairs.length, value: answered });
  one("#count").textContent = `${answered} of ${pairs.length} answered`;
  deliver();
}

function go(to) {
  position = Math.max(0, Math.min(to, pairs.length));
  inBrowser.set(`place of ${sheet.person}`, position);
  showProgress();
  if (position === pairs.length) return showEnd();
  view = new PairView(pairs[position], sheet, showProgress);
  showOnly("pair");
  one("#back").disabled = position === 0;
  one("#next").textContent = position + 1 < pairs.length ? "Next" : "Finish";
  one("#position").textContent = `Pair ${position + 1} of ${pairs.length}`;
  one("#position").focus();
}

function next() {
  const pair = pairs[position];
  // With nothing to choose, moving on is the answer: neither output is flagged.
  if (pair.questions.every(({ kind }) => kind !== "choice")) sheet.change(pair, () => {});
  go(position + 1);
}

function showEnd() {
  const complete = firstOpen() < 0;
  showOnly("done");
  one("#thanks").textContent = `${complete ? "Thank you" : "Nearly there"}, ${sheet.reviewer}`;
  one("#remaining").textContent = complete ? "You have answered every pair." : "You skipped some pairs.";
  one("#again").textContent = complete ? "Look again" : "Go to the first";
  one("#thanks").focus();
}

async function start(reviewer) {
  // Each tab has its own reviewer, so that a reload never turns one person into another.
  inTab.set("reviewer", reviewer);
  one("#reviewer").textContent = reviewer;
  sheet = Object.assign(sheetOf(reviewer), { reviewer });
  sheet.reread();
  pairs = shuffledFor(reviewer);
  await fetchAnswers(sheet);
  go(inBrowser.get(`place of ${sheet.person}`) ?? (firstOpen() < 0 ? pairs.length : firstOpen()));
}

function welcome() {
  inTab.set("reviewer", null);
  sheet = view = null;
  const known = [...sheets.values()].filter(({ answers }) => Object.keys(answers).length);
  one("#known").replaceChildren(...known.map(({ reviewer }) =>
    element("button", { type: "button", onclick: () => start(reviewer) }, "Continue as ", element("bdi", {}, reviewer))));
  one("#known").hidden = !known.length;
  deliver();
  showOnly("welcome");
  one("#name").value = "";
  one("#name").focus();
}

function onKey(event) {
  if (isTyping(event) || event.repeat || one("#pair").hidden) return;
  const option = { 1: 0, 2: 1, 0: 2 }[event.key];
  if (option !== undefined) all("#questions [type=radio]:not([name=pen])")[option]?.click();
  else if (event.key === "n") next();
  else if (event.key === "p") go(position - 1);
}

/** The second half of a double click would land on a pair that nobody has seen yet. */
function onClick(event) {
  if (event.detail <= 1) turnedSinceFirstClick = false;
  if (!turnedSinceFirstClick) return;
  event.preventDefault();
  event.stopPropagation();
}

function onOtherTab() {
  if (!sheet) return;
  sheet.reread();
  view?.update();
  showProgress();
}

one("#welcome").onsubmit = (event) => {
  event.preventDefault();
  start(one("#name").value.trim().toWellFormed());
};
one("#back").onclick = () => go(position - 1);
one("#next").onclick = next;
one("#again").onclick = () => go(Math.max(firstOpen(), 0));
one("#leave").onclick = welcome;
for (const button of all("#download, #download-at-end")) button.onclick = download;
document.addEventListener("keydown", onKey);
document.addEventListener("click", onClick, true);
addEventListener("storage", onOtherTab);

emptyOutbox();
if (inTab.get("reviewer")) start(inTab.get("reviewer"));
else welcome();
