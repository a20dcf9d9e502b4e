import { existsSync, realpathSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import type { Option } from "commander";
import { DunlinError, invalid, messageOf } from "../../core/base/errors.ts";
import { quote, suggest } from "../../core/base/messages.ts";
import { splitGrant } from "../../core/model/net/grant.ts";
import type { Settings } from "../../core/model/upgrade.ts";
import { withoutPasswords } from "../../core/platform/logger.ts";
import { changeableOptions } from "./agent-options.ts";

/** Settings that come from the orchestrator, and the limits that a device's owner puts on them. */

/** A star can't add `:rw`, move a URL's host, or widen an address to a range. */
const STAR = { inPath: String.raw`[^:@?#\\]*`, elsewhere: String.raw`[^:@?#\\/]*` };

/** @throws if the setting does not exist, or only the device's owner may change it. */
function changeableNamed(name: string): Option {
  const options = changeableOptions();
  const option = options.find((each) => each.name() === name);
  if (option) return option;
  const known = options.map((each) => each.name());
  throw invalid(
    `${quote(name)} is not a setting that can be changed remotely`,
    suggest(name, known),
  );
}

/** Returns the flags with these settings in place of the owner's. @throws if a setting is invalid. */
export function withSettings<Flags extends object>(flags: Flags, settings: Settings): Flags {
  const parsed = Object.entries(settings).map(([name, values]) => {
    const option = changeableNamed(name);
    return [option.attributeName(), parse(option, values)];
  });
  return { ...flags, ...Object.fromEntries(parsed) };
}

/** A rule is `NAME`, `NAME=PATTERN` or `NAME=MIN..MAX`. */
export function checkSettingRule(rule: string): string {
  const { name, limit } = splitRule(rule);
  const option = changeableNamed(name);
  if (limit === "") throw invalid("no limit", "Write NAME, NAME=PATTERN or NAME=MIN..MAX.");
  rangeOf(option, limit ?? "");
  return rule;
}

/** Explains why the rules refuse these settings, as a phrase that follows the node's name. */
export function whyNotSet(rules: string[], settings: Settings): string | undefined {
  for (const [name, values] of Object.entries(settings)) {
    const limits = rules
      .map(splitRule)
      .filter((rule) => rule.name === name)
      .map(({ limit }) => limit);
    if (limits.length === 0)
      return `does not let ${name} be set remotely (its agent needs --allow-setting ${name})`;
    try {
      const option = changeableNamed(name);
      parse(option, values);
      const refused = values.find((value) => !limits.some((limit) => allows(option, limit, value)));
      if (refused !== undefined) {
        const shown = withoutPasswords({ limits: limits.map(String), value: [refused] });
        return `allows ${name} to be only ${shown.limits?.join(" or ")}, and not ${shown.value}`;
      }
    } catch (error) {
      return `can't use the setting: ${messageOf(error)}. ${error instanceof DunlinError ? error.hint : ""}`.trim();
    }
  }
  return undefined;
}

/** Filters the stored settings, because the owner may have narrowed the rules since they were set. */
export function allowedSettings(
  rules: string[],
  settings: Settings,
  onIgnored?: (name: string, reason: string) => void,
): Settings {
  const allowed = Object.entries(settings).filter(([name, values]) => {
    const reason = whyNotSet(rules, { [name]: values });
    if (reason) onIgnored?.(name, reason);
    return !reason;
  });
  return Object.fromEntries(allowed);
}

function parse(option: Option, values: string[]): unknown {
  const name = option.name();
  if (values.length > 1 && !Array.isArray(option.defaultValue))
    throw invalid(`${name} takes one value`, "Give it once.");
  try {
    return values.reduce<unknown>(
      (earlier, value) => (option.parseArg ? option.parseArg(value, earlier) : value),
      option.defaultValue,
    );
  } catch (error) {
    throw invalid(`That is not a valid value for ${name}`, messageOf(error));
  }
}

function splitRule(rule: string): { name: string; limit?: string } {
  const [, name = "", limit] = /^([^=]*)(?:=(.*))?$/s.exec(rule.trim()) ?? [];
  return { name, limit };
}

function rangeOf(option: Option, limit: string): [min: number, max: number] | undefined {
  const ends = /^(\d[\w.]*?)?\.\.(\d[\w.]*)?$/.exec(limit)?.slice(1);
  if (!ends) return undefined;
  const [min = Number.NEGATIVE_INFINITY, max = Number.POSITIVE_INFINITY] = ends.map((end) =>
    end === undefined ? undefined : parse(option, [end]),
  );
  if (typeof min === "number" && typeof max === "number" && min <= max) return [min, max];
  throw invalid(
    "not a range",
    "A range is for a number, a size or a duration, with the minimum first.",
  );
}

function allows(option: Option, limit: string | undefined, value: string): boolean {
  if (limit === undefined) return true;
  const range = rangeOf(option, limit);
  if (range) {
    const amount = Number(parse(option, [value]));
    return amount >= range[0] && amount <= range[1];
  }
  if (limit === value) return true;
  const isPath = option.name() === "allow-path";
  if (isPath && value.includes("*")) return false;
  const pattern = patternOf(limit);
  const spellings = isPath ? [value, resolved(value)] : [value];
  return spellings.every((each) => pattern.test(each) && !each.split(/[/:]/).includes(".."));
}

function patternOf(limit: string): RegExp {
  const source = limit.replace(/\W/g, (mark, at: number) => {
    if (mark !== "*") return `\\${mark}`;
    return limit.slice(0, at).replace("://", "").includes("/") ? STAR.inPath : STAR.elsewhere;
  });
  return new RegExp(`^${source}$`);
}

/** Resolves links, because a job with write access could have left one that leads elsewhere. */
function resolved(grant: string): string {
  const path = splitGrant(grant).subject;
  let existing = path;
  while (!existsSync(existing) && existing !== dirname(existing)) existing = dirname(existing);
  return join(realpathSync(existing), relative(existing, path)) + grant.slice(path.length);
}
