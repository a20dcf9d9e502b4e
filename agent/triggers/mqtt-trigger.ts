import { parseDuration } from "../../core/model/duration.ts";
import { MiB } from "../../core/model/resources.ts";
import { type MqttTrigger, withDrops } from "../../core/model/trigger.ts";
import type { Cancel } from "../../core/platform/clock.ts";
import { abortable } from "../../core/platform/promises.ts";
import { STDIN_BYTES_MAX } from "../engines/engine.ts";
import type { SiteBroker } from "../site/site-broker.ts";
import type { Arming } from "./firing.ts";

const BACKLOG_BYTES_MAX = 16 * MiB;
const NEWLINE = Buffer.from("\n");

/** The messages of one topic that go to one run. */
interface Batch {
  topic: string;
  payloads: Buffer[];
  bytes: number;
  /** Up to 64 KiB, so it counts towards the backlog. */
  topicBytes: number;
  cancelWait?: Cancel;
}

/** Fires for each message, or each batch of them. When the backlog is full, the oldest is dropped. */
export async function watchTopic(
  { MQTT, Concurrency }: MqttTrigger,
  broker: SiteBroker,
  arming: Arming,
): Promise<never> {
  const { clock, signal, count } = arming;
  const gathering = new Map<string, Batch>();
  /** Oldest first. */
  const ready = new Set<Batch>();
  const lanes = new Set<Promise<void>>();
  const held = { messages: 0, bytes: 0 };
  const drop = (messages: number): void =>
    count((tally) => withDrops(tally, clock.wallMs(), messages));

  function take([oldest]: Iterable<Batch>): Batch | undefined {
    if (!oldest) return undefined;
    if (!ready.delete(oldest)) gathering.delete(oldest.topic);
    oldest.cancelWait?.();
    held.messages -= oldest.payloads.length;
    held.bytes -= oldest.bytes + oldest.topicBytes;
    return oldest;
  }

  function startLanes(): void {
    while (!signal.aborted && lanes.size < Concurrency) {
      const batch = take(ready);
      if (!batch) return;
      const { topic, payloads } = batch;
      const stdin = MQTT.Batch
        ? Buffer.concat(payloads.flatMap((payload) => [payload, NEWLINE]))
        : payloads[0];
      const env = { MQTT_TOPIC: topic, MQTT_MESSAGES: String(payloads.length) };
      const lane = arming.fire({ topic, stdin, env }, signal).then(() => {
        lanes.delete(lane);
        startLanes();
      });
      lanes.add(lane);
    }
  }

  function release(batch: Batch): void {
    gathering.delete(batch.topic);
    batch.cancelWait?.();
    ready.add(batch);
    startLanes();
  }

  function receive(topic: string, payload: Buffer): void {
    const bytes = payload.length + (MQTT.Batch ? NEWLINE.length : 0);
    if (bytes > STDIN_BYTES_MAX) {
      drop(1);
      return;
    }
    const full = gathering.get(topic);
    if (full && full.bytes + bytes > STDIN_BYTES_MAX) release(full);
    const topicBytes = Buffer.byteLength(topic);
    while (held.messages >= MQTT.Backlog || held.bytes + bytes + topicBytes > BACKLOG_BYTES_MAX) {
      const [oldest] = gathering.values();
      // Batches of many topics can fill the backlog while nothing runs.
      if (oldest && lanes.size < Concurrency) release(oldest);
      else drop((take(ready) ?? take(gathering.values()))?.payloads.length ?? 0);
    }

    const batch = gathering.get(topic) ?? { topic, payloads: [], bytes: 0, topicBytes };
    if (!gathering.has(topic)) held.bytes += topicBytes;
    // A copy, since the payload may be a small part of a large buffer.
    batch.payloads.push(Buffer.from(payload));
    batch.bytes += bytes;
    held.messages++;
    held.bytes += bytes;
    gathering.set(topic, batch);
    if (!MQTT.Batch || batch.payloads.length >= Math.min(MQTT.Batch.Size, MQTT.Backlog))
      release(batch);
    else batch.cancelWait ??= clock.after(parseDuration(MQTT.Batch.Wait), () => release(batch));
  }

  const onState = (waitsBecause: string | undefined): void =>
    count((tally) => ({ ...tally, waitsBecause }));
  const subscription = broker.subscribe(MQTT, receive, onState);
  try {
    return await abortable(new Promise<never>(() => {}), signal);
  } finally {
    await subscription.close();
    for (const { cancelWait } of gathering.values()) cancelWait?.();
    drop(held.messages);
    await Promise.all(lanes);
  }
}
