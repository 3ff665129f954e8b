const HOOK = @HOOK_STRING@
const MISSING = @MISSING_STRING@
const TIMEOUT_MS = 120_000

// Runs a shell command, and resolves to what it prints. It never rejects, because an error would block a tool.
function shell(command, cwd, input) {
  return new Promise((resolve) => {
    const child = execFile("/bin/sh", ["-c", command], { cwd, timeout: TIMEOUT_MS }, (_, stdout) => resolve(stdout))
    child.stdin.on("error", () => {})
    child.stdin.end(input)
  }).catch(() => "")
}

// Sends one event to `treehold hook`. Resolves to a warning for the person and a notice for the model, if any.
async function send(name, event) {
  const output = await shell(HOOK, event.cwd, JSON.stringify({ hook_event_name: name, ...event }))
  try {
    const reply = JSON.parse(output)
    return { warning: reply.systemMessage, notice: reply.hookSpecificOutput?.additionalContext }
  } catch {
    return { warning: name === "UserPromptSubmit" ? MISSING : undefined }
  }
}
