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

const REASONS = ".alert, .checks li:has(> .square:not(.pass))";
const REPLIES = ".reply, .message > .text";
const has = (text, wanted) => text.toLowerCase().includes(wanted);

/** An element's text, without the words of the input that a reply's diff strikes out. */
const ownText = (element) =>
  [...element.childNodes].filter((node) => node.nodeName !== "DEL").map((node) => node.textContent).join("");

const repliesByRow = new Map();

/** All that was said in a case's trials. A packed case stays out of the page. */
function replies(row) {
  if (!repliesByRow.has(row)) {
    const packed = one(":scope > script", row);
    const body = packed ? new DOMParser().parseFromString(packed.textContent, "text/html") : row;
    repliesByRow.set(row, all(REPLIES, body).map(ownText).join("\n"));
  }
  return repliesByRow.get(row);
}

/** Opens on the sample that shows what was searched or filtered for. */
function showTelling(row) {
  const { filter, wanted } = row.closest(".grid").dataset;
  unpack(row);
  const sides = wanted ? all(".side", row).reverse() : [];
  const texts = [REASONS, REPLIES].flatMap((kind) => sides.flatMap((side) => all(kind, side)));
  const found = texts.find((text) => has(ownText(text), wanted))?.closest(".trial");
  const sample = found?.dataset.sample ?? row.getAttribute(`data-sample-${filter}`);
  if (sample) showSample(row, sample);
}

function setUpFilters(grid) {
  const rows = all(".case", grid);
  const buttons = all("button[data-filter]", grid);
  const [tag, search, more] = ["select", "[type=search]", ".more"].map((part) => one(part, grid));
  const page = Number(grid.dataset.page);
  let filter = "";
  let limit = page;

  const fits = (row, wanted) =>
    (!filter || row.dataset.filters.split(" ").includes(filter)) &&
    (!tag.value || row.dataset.tags?.split("\n").includes(tag.value)) &&
    (!wanted || has(`${one(".name", row).textContent}\n${row.dataset.searched}\n${replies(row)}`, wanted));

  function show(most) {
    limit = most;
    const wanted = search.value.trim().toLowerCase();
    const found = rows.filter((row) => fits(row, wanted));
    const shown = new Set(found.slice(0, limit));
    Object.assign(grid.dataset, { filter, wanted });
    for (const row of rows) row.hidden = !shown.has(row);
    for (const row of shown) if (row.open) showTelling(row);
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
  if (link) {
    history.replaceState({ top: scrollY }, "");
    reveal(link.hash);
  }
  const row = event.target.closest(".case");
  if (!row) return;
  if (!row.open) showTelling(row);
  const picked = event.target.closest(".square[data-sample], .picker button");
  if (!picked) return;
  event.preventDefault();
  row.open = true;
  showSample(row, picked.dataset.sample);
}

/** Opens the case that a link names, whatever the filters hide. */
function reveal(hash) {
  const row = document.getElementById(hash.slice(1));
  if (!row?.matches(".case")) return null;
  unpack(row);
  // Later, since the browser drops the focus as it follows the link.
  setTimeout(() => row.firstElementChild.focus({ preventScroll: true }));
  return Object.assign(row, { hidden: false, open: true });
}

/** The part of an element that is on the screen, in pixels of height. */
function heightInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, 0);
}

const mostInView = () => all("article").sort((left, right) => heightInView(right) - heightInView(left))[0];

/** Names the suite and the agent that are being read, in the top bar. */
function nameInView() {
  const article = mostInView();
  one(".in-view").textContent = article && heightInView(article) > 0 ? article.dataset.title : "";
}

/** The cases of the comparison that is being read: the one with the focus, unless it is out of sight. */
function currentGrid(focused) {
  const own = focused.closest("article");
  return one(".grid", own && heightInView(own) > 0 ? own : (mostInView() ?? document));
}

function move(focused, step) {
  const grid = currentGrid(focused);
  const from = grid.contains(focused) && focused.closest(".case");
  const more = one(".more", grid);
  if (step > 0 && !more.hidden && from === all(".case:not([hidden])", grid).at(-1)) more.click();
  const rows = all(".case:not([hidden])", from ? document : grid);
  rows[from ? rows.indexOf(from) + step : 0]?.firstElementChild.focus();
}

function onKey(event) {
  const { key, target } = event;
  if (key === "Escape" && target.matches("[type=search]")) {
    // Some browsers would empty the field, and with it the list that is to be stepped through.
    event.preventDefault();
    target.blur();
    move(target, 1);
  }
  if (isTyping(event) || !one(".grid")) return;
  if (key === "j" || key === "k") {
    move(target, key === "j" ? 1 : -1);
  } else if (key === "/") {
    event.preventDefault();
    one("[type=search]", currentGrid(target)).focus();
  } else if (key === "Escape") {
    const row = target.closest(".case");
    row?.removeAttribute("open");
    row?.firstElementChild.focus();
  }
}

/** Back returns to where the link was. Left alone, a browser may go to the place that the address names. */
function onHashChange() {
  if (history.state) scrollTo(history.state);
  else reveal(location.hash)?.scrollIntoView();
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
addEventListener("hashchange", onHashChange);
addEventListener("scroll", nameInView);
nameInView();
reveal(location.hash)?.scrollIntoView();
