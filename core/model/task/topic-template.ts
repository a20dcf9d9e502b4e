import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";
import { withoutShare } from "../net/topic-filters.ts";
import { whyNotPublished } from "../net/topic-limits.ts";
import { placeholdersIn } from "./key-template.ts";

/** The topic of the publisher `mqtt`, such as `alerts/{nodeName}/{topic}`. */

const NAMES = ["topic", "nodeName"];

export function checkTopicTemplate(template: string): string {
  const flaw = placeholdersIn(template).every((name) => NAMES.includes(name))
    ? whyNotPublished(template)
    : "has an unknown placeholder";
  if (flaw === undefined) return template;
  throw invalid(
    `${quote(template)} is not a topic to publish on: it ${flaw}`,
    "Write it like alerts/door. It may hold {topic} and {nodeName}.",
  );
}

export function expandTopic(
  template: string,
  values: { topic?: string; nodeName: string },
): string {
  return template.replace(
    /\{(topic|nodeName)\}/g,
    (_, name: keyof typeof values) => values[name] ?? "",
  );
}

/** A filter that matches every topic that the template can expand to, for messages on `incoming`. */
export function topicFilterOf(template: string, incoming = "", nodeName = "+"): string {
  // A # also matches its parent, so under a/# the template {topic}-x can expand to a-x.
  const levels = expandTopic(template, { topic: withoutShare(incoming), nodeName })
    .replace(/\/#(?=[^/])/, "+/#")
    .split("/");
  const rest = levels.findIndex((level) => level.includes("#"));
  const fixed = (rest < 0 ? levels : levels.slice(0, rest)).map((level) =>
    level.includes("+") ? "+" : level,
  );
  return [...fixed, ...(rest < 0 ? [] : ["#"])].join("/");
}
