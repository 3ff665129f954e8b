// The files of a review: loading their diffs as they come near, and showing what has been decided about them.

import { loadListeners, watchPlaceholders } from "./page.js";
import { element, request } from "./requests.js";

export const review = document.getElementById("review");
export const files = [...review.querySelectorAll(".file")];
export const address = `reviews/${review.dataset.review}`;

const VERDICTS = { r: "Rejected", u: "Undone", p: "Partly undone" };
// By a file's position: one letter for the state of each hunk, and its counts of lines.
const states = new Map();
let counts = {};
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
    states.set(file.dataset.file, body.dataset.states);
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

export function setStates(changed) {
  for (const [position, letters] of Object.entries(changed)) {
    states.set(position, letters);
    showFile(position);
  }
  const progress = document.getElementById("progress");
  if (!progress) return;
  progress.value = files.filter((file) => "kru".includes(file.dataset.state)).length;
  document.getElementById("progress-text").textContent = `${progress.value} of ${files.length} reviewed`;
}

export async function loadSummary() {
  const known = new Map(states);
  const summary = await request(`${address}/summary?first=${review.dataset.first}`);
  counts = summary.counts;
  // What was decided while the summary was on its way is newer than the summary.
  for (const [position, letters] of states) {
    if (known.get(position) !== letters) summary.states[position] = letters;
  }
  setStates(summary.states);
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
  bar.querySelector(".verdict").textContent = VERDICTS[state] ?? "";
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
