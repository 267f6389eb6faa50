// Gets answers to liftcheck, or into a file, and says truly where they are.

const RETRY_MILLISECONDS = 2000;
const PATIENCE_MILLISECONDS = 15000;

/** The sheet of whoever reviews in this tab. */
let sheet = null;
let failure = "";
let sending = false;
let retry = 0;

const waiting = () => [...sheets.values()].filter(({ undelivered }) => undelivered.size);

async function request(path, options) {
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
  const text = await response.text();
  if (!response.ok || (options && text !== "saved")) throw new Error(text.slice(0, 200));
  return text;
}

const post = (body) => request("/answers", { method: "POST", headers: { "Content-Type": "application/json" }, body });

async function send(from) {
  const sent = new Map([...from.undelivered].map((pair) => [pair, from.answers[pair].at]));
  await post(from.file([...sent.keys()]));
  // An answer that changed on the way goes again.
  for (const [pair, at] of sent) if (from.answers[pair].at === at) from.undelivered.delete(pair);
}

/** Sends what pages that are closed by now left behind. What is refused stays for the next time. */
async function emptyOutbox() {
  for (const key of review.served ? outbox.endingsOf("") : []) {
    const body = outbox.get(key);
    await post(body).then(() => outbox.get(key) === body && outbox.remove(key), () => {});
  }
}

/** Sends what is waiting, and tries again until liftcheck has it. */
async function deliver() {
  if (review.served && !sending) {
    sending = true;
    clearTimeout(retry);
    showSaved();
    try {
      while (waiting().length) await send(waiting()[0]);
      failure = "";
    } catch (error) {
      failure = error.name === "Error" ? error.message : "it does not answer";
      retry = setTimeout(deliver, RETRY_MILLISECONDS);
    }
    sending = false;
  }
  showSaved();
}

/** What this person answered in other browsers. Without it, their new answers still add to those. */
async function fetchAnswers(into) {
  if (!review.served) return;
  const query = new URLSearchParams({ reviewer: into.reviewer });
  const answers = await request(`/answers?${query}`).then(JSON.parse).catch(() => ({}));
  // By now the server may be showing a later run.
  into.merge(Object.fromEntries(review.pairs.filter(({ id }) => answers[id]).map(({ id }) => [id, answers[id]])));
}

function download() {
  sheet.reread();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([sheet.file()], { type: "application/json" }));
  link.download = `answers-${sheet.person.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-")}.json`;
  link.click();
  if (!review.served) sheet.undelivered.clear();
  showSaved();
}

/** A word for the top of the page, a sentence for its end, and an alert where one is due. */
function savedState() {
  const kept = waiting().every(({ isInBrowser }) => isInBrowser);
  if (review.served) {
    if (!waiting().length) return ["Saved", "Your answers are with liftcheck. You can close this page."];
    if (!failure) return ["Saving…", "Your answers are on their way to liftcheck."];
    const where = kept ? "They are kept in this browser" : "Keep this page open";
    const alert =
      `liftcheck did not get your answers (${failure}). ${where}, and they are sent as soon as ` +
      "liftcheck review runs again. You can also download them.";
    return ["Not saved", "liftcheck does not have all of your answers yet.", alert];
  }
  if (!sheet?.undelivered.size) return ["Downloaded", "Send the file that you downloaded to whoever sent you this page."];
  const toDo = "Download your answers and send that file to whoever sent you this page.";
  if (kept) return ["Kept here", toDo];
  return ["Not saved", toDo, "This browser keeps nothing. Download your answers before you leave."];
}

function showSaved() {
  const [word, sentence, alert = ""] = savedState();
  const hasAnswers = Object.keys(sheet?.answers ?? {}).length > 0;
  Object.assign(one("#saved"), { textContent: word, hidden: !hasAnswers });
  one("#saved").classList.toggle("unsaved", Boolean(alert));
  one("#where").textContent = hasAnswers ? sentence : "";
  // The same text written again would be read out again.
  if (one("#trouble").textContent !== alert) one("#trouble").textContent = alert;
  one("#trouble").hidden = !alert;
}

addEventListener("beforeunload", (event) => {
  if (!one("#trouble").hidden) event.preventDefault();
});
