import { invalid } from "./errors.ts";
import { quote } from "./wording.ts";

/** MQTT's topic filters, for a site's own broker. */

export function checkTopicFilter(filter: string): string {
  const levels = filter.split("/");
  const isLevel = (level: string, index: number): boolean =>
    level === "+" || (level === "#" && index === levels.length - 1) || !/[+#\p{Cc}]/u.test(level);
  if (filter !== "" && levels.every(isLevel)) return filter;
  throw invalid(
    `${quote(filter)} is not a topic filter`,
    "A + stands for one whole level, and a # at the end for the rest, like sensors/+/door.",
  );
}

/** What a subscription matches, without the name of the group that may share it. */
export function withoutShare(filter: string): string {
  return filter.replace(/^\$share\/[^/]+\//, "");
}

/** Whether each topic that `inner` matches is one that `outer` matches. */
export function covers(outer: string, inner: string): boolean {
  const [wide, narrow] = [outer.split("/"), inner.split("/")];
  // A wildcard never reaches the broker's own topics, nor a shared subscription's name.
  if (inner.startsWith("$") && wide[0] !== narrow[0]) return false;
  for (const [index, level] of wide.entries()) {
    if (level === "#") return true;
    if (
      narrow[index] === undefined ||
      narrow[index] === "#" ||
      (level !== "+" && level !== narrow[index])
    )
      return false;
  }
  return wide.length === narrow.length;
}
