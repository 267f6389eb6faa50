const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = (selector, root = document) => root.querySelector(selector);

/** Whether a key press is meant for a text field or for the browser, and not as a shortcut. */
const isTyping = (event) =>
  event.ctrlKey || event.metaKey || event.altKey ||
  event.target.matches("textarea, select, [type=text], [type=search]");

one("#theme").addEventListener("click", () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
});

// A file's pages fill the window on a click or Enter, until another one or Escape.
document.addEventListener("click", ({ target }) => target.closest(".pages")?.classList.toggle("large"));
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!target.matches(key === "Escape" ? ".pages.large" : ".pages") || !["Enter", "Escape"].includes(key)) return;
  event.stopImmediatePropagation();
  target.click();
});
