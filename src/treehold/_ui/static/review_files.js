// The files of a review: loading their diffs as they come near, and showing what has been decided about them.

import { loadListeners, watchPlaceholders } from "./page.js";
import { element, request } from "./requests.js";

export const review = document.getElementById("review");
export const files = [...review.querySelectorAll(".file")];
export const address = `reviews/${review.dataset.review}`;

const STATE_LABELS = { r: "Rejected", u: "Undone", p: "Partly undone" };
// By a file's position: one letter for the state of each hunk, and its counts of lines.
const states = new Map();
let counts = {};
// By a file's position, the serial number of the answer that its states came from.
const serials = new Map();
const loads = new Map();

const nearness = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => loadFile(entry.target)),
  { rootMargin: "400px 0px" },
);
files.forEach((file) => nearness.observe(file));

export function loadFile(file) {
  if (!loads.has(file)) {
    nearness.unobserve(file);
    loads.set(file, drawFile(file, `${address}/${file.dataset.file}/diff?layout=${review.dataset.layout}`));
  }
  return loads.get(file);
}

export async function drawFile(file, source) {
  let body;
  try {
    body = (await request(source)).firstElementChild;
    noteStates(file.dataset.file, body.dataset.states, Number(body.dataset.serial));
  } catch (problem) {
    body = element("p", "body remark bad", `${problem.message} ${problem.hint ?? ""}`);
  }
  if (file.classList.contains("unloaded")) {
    file.firstElementChild.append(document.getElementById("file-controls").content.cloneNode(true));
  }
  file.querySelector(".body")?.remove();
  file.append(body);
  file.classList.remove("unloaded");
  showFile(file.dataset.file);
  watchPlaceholders(file);
}

loadListeners.push((fragment, placeholder) => {
  const file = placeholder.closest(".file");
  if (file) showHunks(fragment, states.get(file.dataset.file));
});

// Answers can overtake each other, so the states in one that is older than what is shown are dropped.
function noteStates(position, letters, serial) {
  if (serial < (serials.get(position) ?? 0)) return;
  serials.set(position, serial);
  states.set(position, letters);
}

export function setStates(answer) {
  for (const [position, letters] of Object.entries(answer.states)) {
    noteStates(position, letters, answer.serial);
    showFile(position);
  }
  const progress = document.getElementById("progress");
  if (!progress) return;
  progress.value = files.filter((file) => "kru".includes(file.dataset.state)).length;
  document.getElementById("progress-text").textContent = `${progress.value} of ${files.length} reviewed`;
}

export async function loadSummary() {
  const summary = await request(`${address}/summary?first=${review.dataset.first}`);
  counts = summary.counts;
  setStates(summary);
  const sum = (side) => Object.values(counts).reduce((total, pair) => total + pair[side], 0);
  showCounts(document.getElementById("totals"), [sum(0), sum(1)]);
}

// A file is reviewed once every hunk is, and counts as kept if any of them stays.
function stateOfFile(letters) {
  return ["-", "p", "k", "r", "u"].find((letter) => letters.includes(letter)) ?? "-";
}

function showFile(position) {
  const file = document.getElementById(`f${position}`);
  const letters = states.get(position);
  if (!file || letters === undefined) return;
  const state = stateOfFile(letters);
  const link = document.getElementById(`t${position}`);
  if (file.dataset.state !== state) file.dataset.state = link.dataset.state = state;
  if (file.classList.contains("unloaded")) return;
  showControls(file.firstElementChild, state);
  showCounts(file.querySelector(".counts"), counts[position]);
  showHunks(file, letters);
}

function showHunks(parent, letters) {
  for (const hunk of parent.querySelectorAll(".hunk")) {
    hunk.dataset.state = letters[hunk.dataset.hunk];
    if (hunk.firstElementChild.matches(".hunk-bar")) showControls(hunk.firstElementChild, hunk.dataset.state);
  }
}

function showControls(bar, state) {
  const hadFocus = bar.contains(document.activeElement);
  bar.querySelector(".state-label").textContent = STATE_LABELS[state] ?? "";
  bar.querySelector("[data-do=take-back]").hidden = state !== "r";
  bar.querySelector("[data-do=reject]").hidden = !review.matches(".can-reject") || "ru".includes(state);
  const keep = bar.querySelector("[data-do=keep]");
  keep.hidden = !review.matches(".can-keep") || "rup".includes(state);
  keep.setAttribute("aria-pressed", state === "k");
  if (hadFocus && !document.activeElement.matches("[tabindex], button:not([hidden])")) bar.focus({ preventScroll: true });
}

function showCounts(target, [added, removed] = []) {
  if (!added && !removed) return;
  const format = (count) => count.toLocaleString("en");
  target.replaceChildren(element("ins", "", `+${format(added)}`), " ", element("del", "", `−${format(removed)}`));
}
