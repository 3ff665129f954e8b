// @MARKER@
// It has treehold record each turn of pi, so that `treehold undo` can take the turn back.
import { execFile } from "node:child_process"

@SEND@

const UNDO = @UNDO_STRING@
const UNDO_DESCRIPTION = "Take back the last turn's changes to files, shell commands included"

export default function (pi) {
  async function report(name, context, fields) {
    const event = { session_id: context.sessionManager.getSessionId(), cwd: context.cwd, ...fields }
    const { warning, notice } = await send(name, event)
    if (warning) context.ui.notify(warning, "warning")
    return notice
  }

  pi.on("before_agent_start", async ({ prompt }, context) => {
    const notice = await report("UserPromptSubmit", context, { prompt })
    if (notice) return { message: { customType: "treehold", content: notice, display: false } }
  })
  pi.on("tool_call", async ({ toolName, toolCallId, input }, context) => {
    // pi drops the @ of a mention from a path.
    const path = typeof input?.path === "string" ? { path: input.path.replace(/^@/, "") } : {}
    await report("PreToolUse", context, { tool_name: toolName, tool_use_id: toolCallId, tool_input: { ...input, ...path } })
  })
  pi.on("tool_execution_end", async ({ toolName, toolCallId }, context) => {
    await report("PostToolUse", context, { tool_name: toolName, tool_use_id: toolCallId })
  })
  pi.on("agent_settled", async (_, context) => {
    await report("Stop", context)
  })
  pi.on("session_shutdown", async (_, context) => {
    await report("SessionEnd", context)
  })
  pi.registerCommand("treehold-undo", {
    description: UNDO_DESCRIPTION,
    handler: async (_, context) => context.ui.notify(await shell(`${UNDO} 2>&1`, context.cwd, ""), "info"),
  })
}
