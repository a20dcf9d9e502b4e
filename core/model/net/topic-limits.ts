/** The limits on both topics and filters. A broker disconnects a client that breaks them. */

/** A packet has two bytes for the length. */
const TOPIC_BYTES_MAX = 65_535;
/** This is Mosquitto's limit. MQTT itself sets none. */
const TOPIC_LEVELS_MAX = 201;
const NOT_TEXT = /[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/u;

/** The reason is a phrase to follow "it". */
export function whyInvalidTopic(topic: string): string | undefined {
  if (topic === "") return "is empty";
  if (NOT_TEXT.test(topic))
    return "holds a control character, or a code point that is no character";
  if (Buffer.byteLength(topic) > TOPIC_BYTES_MAX) return `is over ${TOPIC_BYTES_MAX} bytes long`;
  if (topic.split("/").length > TOPIC_LEVELS_MAX) return `has over ${TOPIC_LEVELS_MAX} levels`;
  return undefined;
}

/** The reason is a phrase to follow "it". */
export function whyNotPublished(topic: string): string | undefined {
  if (/[+#]/.test(topic)) return "holds a + or a #";
  // Mosquitto would confirm a message to $SYS, and then drop it.
  if (topic.startsWith("$")) return "starts with $, as only the broker's own topics do";
  return whyInvalidTopic(topic);
}
