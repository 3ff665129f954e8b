// The pages that are lists: comments, files, drafts, conflicts and health.

import { changeListeners, commands } from "./page.js";
import { act, request, showProblem, toast } from "./requests.js";

function commentsBeside(button) {
  return { ids: [...button.closest("section").querySelectorAll("[data-comment]")].map((each) => each.dataset.comment) };
}

commands.send = (button) => act("comments/send", commentsBeside(button));

commands["delete-all"] = async (button) => {
  if (await act("comments/delete", commentsBeside(button))) location.reload();
};

commands.copy = async (button) => {
  try {
    await navigator.clipboard.writeText(button.dataset.text);
    toast({ message: "Copied. Paste it to your agent." });
  } catch {
    showProblem({ message: "The browser refused to copy.", hint: "Copy it from here.", details: [button.dataset.text] });
  }
};

if (document.querySelector(".drafts")) {
  const names = (page) => [...page.querySelectorAll(".drafts .title")].map((link) => link.textContent).join("\n");
  changeListeners.push(async () => {
    if (names(await request("drafts")) !== names(document)) location.reload();
  });
}

for (const form of document.querySelectorAll("form[data-conflict]")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    if (!(await act("conflicts/resolve", { ...form.dataset, choices: [...new FormData(form).values()] }))) form.ariaBusy = null;
  });
}
