// From the reviewer's name, through the pairs, to the end.

let sheet = null;
let pairs = [];
let position = 0;

function showOnly(screen) {
  for (const id of ["welcome", "pair", "done"]) one(`#${id}`).hidden = id !== screen;
  for (const id of ["download", "progress", "count", "who"]) one(`#${id}`).hidden = screen === "welcome";
  scrollTo(0, 0);
}

const firstOpen = () => pairs.findIndex((pair) => !sheet.isAnswered(pair));

function showProgress() {
  const answered = pairs.filter((pair) => sheet.isAnswered(pair)).length;
  Object.assign(one("#progress"), { max: pairs.length, value: answered });
  one("#count").textContent = `${answered} of ${pairs.length} answered`;
}

function go(to) {
  position = Math.max(0, Math.min(to, pairs.length));
  remember(`place of ${personOf(sheet.reviewer)}`, position);
  showProgress();
  if (position === pairs.length) return showEnd();
  new PairView(pairs[position], sheet, showProgress);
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
  remember("reviewer", reviewer);
  one("#reviewer").textContent = reviewer;
  sheet = new Sheet(reviewer);
  pairs = shuffledFor(reviewer);
  await sheet.sync();
  go(recall(`place of ${personOf(reviewer)}`) ?? (firstOpen() < 0 ? pairs.length : firstOpen()));
}

function welcome() {
  remember("reviewer", null);
  showOnly("welcome");
  one("#name").value = "";
  one("#name").focus();
}

function onKey(event) {
  if (isTyping(event) || one("#pair").hidden) return;
  const option = { 1: 0, 2: 1, 0: 2 }[event.key];
  if (option !== undefined) all("#questions [type=radio]:not([name=pen])")[option]?.click();
  else if (event.key === "n") next();
  else if (event.key === "p") go(position - 1);
}

one("#welcome").onsubmit = (event) => {
  event.preventDefault();
  start(one("#name").value.trim());
};
one("#back").onclick = () => go(position - 1);
one("#next").onclick = next;
one("#again").onclick = () => go(Math.max(firstOpen(), 0));
one("#leave").onclick = welcome;
for (const button of all("#download, #download-at-end")) button.onclick = () => sheet.download();
document.addEventListener("keydown", onKey);

if (recall("reviewer")) start(recall("reviewer"));
else welcome();
