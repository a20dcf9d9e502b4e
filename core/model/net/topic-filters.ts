import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";
import { whyInvalidTopic } from "./topic-limits.ts";

/** MQTT's topic filters, for a site's own broker. */

const SHARE = /^\$share\/[^/+#]+\/(?=.)/s;

export function checkTopicFilter(filter: string): string {
  const levels = filter.split("/");
  const isLevel = (level: string, index: number): boolean =>
    level === "+" || (level === "#" && index === levels.length - 1) || !/[+#]/.test(level);
  const flaw = levels.every(isLevel) ? whyInvalidTopic(filter) : "has a + or a # out of place";
  if (flaw === undefined) return filter;
  throw invalid(
    `${quote(filter)} is not a topic filter: it ${flaw}`,
    "A + stands for one whole level, and a # at the end for the rest, like sensors/+/door.",
  );
}

/** This check is stricter than an owner's rule, which may allow many groups with `$share/+/…`. */
export function checkSubscription(filter: string): string {
  if (!/^\$share(\/|$)/.test(filter) || SHARE.test(filter)) return checkTopicFilter(filter);
  throw invalid(
    `${quote(filter)} is not a shared subscription`,
    "Write it like $share/GROUP/sensors/#, with no + or # in the group's name.",
  );
}

export function isSharedSubscription(filter: string): boolean {
  return SHARE.test(filter);
}

/** What a subscription matches, without the name of the group that may share it. */
export function withoutShare(filter: string): string {
  return filter.replace(SHARE, "");
}

/** Whether each topic that `inner` matches is one that `outer` matches. */
export function covers(outer: string, inner: string): boolean {
  const [wide, narrow] = [outer.split("/"), inner.split("/")];
  // A wildcard never reaches the broker's own topics, nor a shared subscription's name.
  if (inner.startsWith("$") && wide[0] !== narrow[0]) return false;
  for (const [index, level] of wide.entries()) {
    if (level === "#") return true;
    const other = narrow[index];
    if (other === undefined || other === "#" || (level !== "+" && level !== other)) return false;
  }
  return wide.length === narrow.length;
}
