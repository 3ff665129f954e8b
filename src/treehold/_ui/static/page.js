// What every page has: keys, buttons, parts that load when they are near, and news from the server.

import { act, closeToast, element, request, showProblem, UNREACHABLE } from "./requests.js";

// By `event.key`. A control with `data-key` needs no entry.
export const keys = {};
// By a button's `data-do`.
export const commands = {};
// Called in turn after each change in the history.
export const changeListeners = [];
// Called with each fragment that is about to replace a placeholder.
export const loadListeners = [];

const RETRY_MILLISECONDS = 2000;
const POLL_MILLISECONDS = 500;
// On a large tree, polling waits this many times as long as it worked.
const POLL_REST_FACTOR = 5;

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
  if (event.key === "Escape") {
    if (event.target.matches("textarea")) event.target.form.reset();
    else if (isTyping) event.target.blur();
    else closeToast();
  }
  if (isTyping) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!control && !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  if (!control) keys[event.key](event);
  else if (control.matches("input")) control.select();
  else control.click();
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-do]");
  // By the second click of a double click, the button may have become its opposite.
  if (button && (event.detail < 2 || button.dataset.do === "expand")) commands[button.dataset.do](button);
});

document.getElementById("show-keys").addEventListener("click", () => document.getElementById("keys").showModal());

// Focuses the item after or before the one that has the focus, or else the first that is in view.
function moveAmongItems(direction) {
  const items = [...document.querySelectorAll("main [data-item]")];
  const focus = document.activeElement;
  const current = focus.closest("main li, main fieldset")?.querySelector("[data-item]") ?? focus;
  const position = items.indexOf(current);
  const next = position < 0 ? items.find((item) => item.getBoundingClientRect().top > 44) : items[position + direction];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}
keys.j = () => moveAmongItems(1);
keys.k = () => moveAmongItems(-1);

commands["delete-comment"] = async (button) => {
  const comment = button.closest("[data-comment]");
  if (!(await act("comments/delete", { ids: [comment.dataset.comment] }))) return;
  // The list of comments holds them as a prompt too.
  if (comment.closest(".listed-comment")) location.reload();
  else comment.remove();
};

// Loading

const loads = new WeakMap();
const nearness = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => load(entry.target)),
  { rootMargin: "600px 0px" },
);

export function watchPlaceholders(parent) {
  for (const placeholder of parent.querySelectorAll("[data-load]")) nearness.observe(placeholder);
}

// Replaces a placeholder with what its `data-load` names, or with the reason why that failed.
export function load(placeholder) {
  if (!loads.has(placeholder)) loads.set(placeholder, fill(placeholder));
  return loads.get(placeholder);
}

async function fill(placeholder) {
  nearness.unobserve(placeholder);
  let fragment;
  try {
    fragment = await request(placeholder.dataset.load);
  } catch (problem) {
    placeholder.replaceWith(element("p", "remark bad", `${problem.message} ${problem.hint ?? ""}`));
    return;
  }
  const parent = placeholder.parentElement;
  if (!parent) return;
  for (const listener of loadListeners) listener(fragment, placeholder);
  placeholder.replaceWith(fragment);
  watchPlaceholders(parent);
}

// News

async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

changeListeners.push(async () => {
  for (const part of document.querySelectorAll("[data-follow]")) {
    const newer = await request(part.dataset.follow).catch(() => null);
    if (newer && newer.textContent !== part.textContent) part.replaceChildren(newer);
  }
});

// The server hears of no edit in a draft, so a page that shows one keeps asking.
async function pollDrafts() {
  let worked = 0;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS + worked * POLL_REST_FACTOR));
    await untilVisible();
    const start = performance.now();
    for (const listener of changeListeners) await listener().catch(() => {});
    worked = performance.now() - start;
  }
}

// A browser opens only six connections to a server, so a page that is hidden does not keep one waiting.
async function followChanges() {
  const light = document.getElementById("live");
  let seen = Number(document.documentElement.dataset.version);
  let waiting;
  document.addEventListener("visibilitychange", () => waiting?.abort());
  for (;;) {
    await untilVisible();
    waiting = new AbortController();
    let version;
    try {
      version = await request(`version/${seen}`, null, waiting.signal);
    } catch {
      if (waiting.signal.aborted) continue;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
      if (!light.classList.contains("off")) showProblem(UNREACHABLE);
      Object.assign(light, { className: "live off", textContent: "Offline" });
      continue;
    }
    if (light.classList.contains("off")) Object.assign(light, { className: "live", textContent: "Live" });
    if (version === seen) continue;
    seen = version;
    if (document.querySelector("[data-reload]")) return location.reload();
    for (const listener of changeListeners) await listener().catch(showProblem);
  }
}

watchPlaceholders(document);
followChanges();
if (document.querySelector("[data-poll]")) pollDrafts();
