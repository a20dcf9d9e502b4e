import { type Failure, failure } from "../../../core/base/failure.ts";
import type { StreamTrigger } from "../../../core/model/trigger.ts";
import type { Loaded } from "../../engines/handler-protocol.ts";

export const NO_HANDLER: Loaded = { hasOnMessage: false, hasOnTick: false };

/** Why a script with these exports can't serve the trigger. */
export function mismatchOf(
  { hasOnMessage, hasOnTick }: Loaded,
  { MQTT, File, Every, Concurrency }: StreamTrigger,
): Failure | undefined {
  const source = MQTT ?? File;
  const refusal = (message: string, hint: string): Failure =>
    failure("MissingEntrypoint", message, hint);
  if (source && !hasOnMessage)
    return refusal(
      "The trigger has messages, and the script exports no onMessage",
      "Write `export function onMessage(message, state, emit)`, or in Python `def on_message(message, state, emit)`.",
    );
  if (Every && !hasOnTick)
    return refusal(
      "The trigger has Every, and the script exports no onTick",
      "Write `export function onTick(time, state, emit)`, or in Python `def on_tick(time, state, emit)`. To run a whole script on a schedule, use Trigger.Cron.",
    );
  if (!Every && hasOnTick)
    return refusal(
      "The script exports onTick, and nothing would call it",
      "Add an interval to the trigger, such as `Every: 1m`.",
    );
  if (Concurrency > 1 || (source && "Batch" in source && source.Batch))
    return refusal(
      "A handler takes one message at a time, in order",
      "Remove Concurrency and Batch from the trigger.",
    );
  return undefined;
}
