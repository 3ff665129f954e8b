// @MARKER@
// It has treehold record each turn of opencode, so that `treehold undo` can take the turn back.
import { execFile } from "node:child_process"

@SEND@

export const Treehold = async ({ client, directory }) => {
  const parents = new Map() // A subagent has a session of its own.
  const sessions = new Set()
  const runningCalls = new Map()
  let queue = Promise.resolve()

  // Events are sent in order, although opencode does not wait for all of them.
  function report(name, sessionID, fields) {
    let top = sessionID
    while (parents.has(top)) top = parents.get(top)
    sessions.add(top)
    const event = { session_id: top, agent_id: top === sessionID ? undefined : sessionID, cwd: directory, ...fields }
    queue = queue.then(async () => {
      const reply = await send(name, event)
      if (reply.warning) {
        client.tui.showToast({ body: { message: reply.warning, variant: "warning" } }).catch(() => {})
      }
      return reply
    }).catch(() => ({}))
    return queue
  }

  async function endCall(sessionID, callID) {
    const fields = runningCalls.get(callID)
    if (runningCalls.delete(callID)) await report("PostToolUse", sessionID, fields)
  }

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
      const { notice } = await report("UserPromptSubmit", sessionID, { prompt: typed.map((part) => part.text).join(" ") })
      if (notice && parts.length) {
        const id = `${parts.at(-1).id}t`
        parts.push({ id, sessionID, messageID: message.id, type: "text", text: notice, synthetic: true })
      }
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      runningCalls.set(callID, { tool_name: tool, tool_use_id: callID })
      await report("PreToolUse", sessionID, { ...runningCalls.get(callID), tool_input: args })
    },
    "tool.execute.after": ({ sessionID, callID }) => endCall(sessionID, callID),
    event: async ({ event: { type, properties } }) => {
      const part = properties?.part
      if (type === "session.created" && properties.info.parentID) {
        parents.set(properties.info.id, properties.info.parentID)
      } else if (type === "session.error" && properties.error?.name === "MessageAbortedError") {
        await report("Interrupt", properties.sessionID)
      } else if (type === "session.idle") {
        await report("Stop", properties.sessionID)
      } else if (part?.type === "tool" && part.state?.status === "error") {
        await endCall(part.sessionID, part.callID) // A tool that fails has no other event for its end.
      }
    },
    dispose: async () => {
      await Promise.all([...sessions].map((sessionID) => report("SessionEnd", sessionID)))
    },
  }
}
