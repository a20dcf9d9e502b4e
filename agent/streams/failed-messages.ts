import { Mask } from "../../core/base/mask.ts";
import type { FailedMessage } from "../../core/model/trigger.ts";
import { FAILED_EXCERPT } from "../../core/protocol/messages.ts";
import { UNCOMMITTED_BYTES_MAX } from "./budget.ts";
import type { Excerpt, FailedDetails, JobQueues } from "./job-queues.ts";
import type { Message } from "./queue.ts";

/** Lists the oldest committed failed messages after that ID, as many as fit in a reply. */
export async function listFailed(
  queues: JobQueues,
  { after, limit = FAILED_EXCERPT.messagesMax }: { after?: string; limit?: number },
): Promise<{ messages: FailedMessage[]; hasMore: boolean }> {
  const messages: FailedMessage[] = [];
  let replyBytes = 0;
  for await (const [id, { atMs, topic, payload, details }] of queues.failed.stored(after)) {
    const message = {
      id,
      atMs,
      ...(details?.masked ?? excerptOf(topic, payload)),
      version: details?.version ?? 0,
      reason: details?.reason ?? "",
      isOutput: details?.output !== undefined,
    };
    replyBytes += Buffer.byteLength(JSON.stringify(message));
    if (messages.length === limit || replyBytes > FAILED_EXCERPT.bytesMax)
      return { messages, hasMore: true };
    messages.push(message);
  }
  return { messages, hasMore: false };
}

/** Returns undefined if the message holds none of the secrets. */
export function maskedExcerptOf(
  topic: string,
  payload: Buffer,
  secrets: readonly string[],
): Excerpt | undefined {
  if (!secrets.some((secret) => topic.includes(secret) || payload.includes(secret)))
    return undefined;
  return excerptOf(Mask.text(secrets, topic), Mask.bytes(secrets, payload));
}

function excerptOf(topic: string, payload: Buffer): Excerpt {
  return {
    topic: topic.slice(0, FAILED_EXCERPT.topicLengthMax),
    payload: payload.toString("base64", 0, FAILED_EXCERPT.payloadBytesMax),
    bytes: payload.length,
  };
}

/** Removes the chosen failed messages, and counts them. A replay appends them to their old queue. */
export async function removeFailed(
  queues: JobQueues,
  action: "replay" | "discard",
  isChosen: (details: FailedDetails) => boolean = () => true,
): Promise<number> {
  let count = 0;
  for await (const entry of queues.failed.takeAll()) {
    const { details, ...message } = entry.message;
    // Both steps are in the same commit, so a crash neither loses the message nor copies it.
    queues.failed.finish(entry);
    if (details && isChosen(details)) {
      if (action === "replay") replay(queues, message, details);
      count++;
    } else queues.failed.push(entry.message);
    if (queues.uncommittedBytes > UNCOMMITTED_BYTES_MAX) await queues.commit();
  }
  void queues.commit();
  return count;
}

function replay(queues: JobQueues, message: Message, { output }: FailedDetails): void {
  if (output) queues.output.push({ ...message, details: { ...output, isReplay: true } });
  else queues.input.push({ ...message, details: { isReplay: true } });
}
