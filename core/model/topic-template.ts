import { invalid } from "./errors.ts";
import { placeholdersIn } from "./key-template.ts";
import { withoutShare } from "./topic-filters.ts";
import { quote } from "./wording.ts";

/** The topic of the publisher `mqtt`, such as `alerts/{nodeName}/{topic}`. */

const NAMES = ["topic", "nodeName"];

export function checkTopicTemplate(template: string): string {
  if (
    /^[^+#$\p{Cc}][^+#\p{Cc}]*$/u.test(template) &&
    placeholdersIn(template).every((name) => NAMES.includes(name))
  )
    return template;
  throw invalid(
    `${quote(template)} is not a topic to publish on`,
    "It has no + or #, and may hold {topic} and {nodeName}.",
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

/** A filter for all that the template can come to, if messages arrive on `incoming`. */
export function topicFilterOf(template: string, incoming = "", nodeName = "+"): string {
  const levels = expandTopic(template, { topic: withoutShare(incoming), nodeName }).split("/");
  const rest = levels.findIndex((level) => level.includes("#"));
  const fixed = (rest < 0 ? levels : levels.slice(0, rest)).map((level) =>
    level.includes("+") ? "+" : level,
  );
  return [...fixed, ...(rest < 0 ? [] : ["#"])].join("/");
}
