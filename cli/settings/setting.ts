import { type Command, Option } from "commander";
import { invalid, messageOf } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { withoutPassword } from "../terminal/print.ts";
import { checked } from "./flag-values.ts";

/** A flag that can also be given as a `DUNLIN_*` variable, or in the `--config` file. */
export class Setting extends Option {
  get variable(): string {
    return `DUNLIN_${this.name().toUpperCase().replaceAll("-", "_")}`;
  }

  get isList(): boolean {
    return Array.isArray(this.defaultValue);
  }

  parsedBy(parse: (value: string) => unknown): this {
    return this.argParser(checked(parse));
  }
}

/** A setting's value from a variable or a file. */
export interface Given {
  value: unknown;
  source: "env" | "config";
  /** Throws an error that names where the value came from. */
  refuse(problem: string, hint: string): never;
}

export function settingsIn(command: Command): Setting[] {
  return command.options.filter((option) => option instanceof Setting);
}

export function fillIn(command: Command, setting: Setting, given: Given | undefined): void {
  const key = setting.attributeName();
  if (!given || command.getOptionValueSource(key) === "cli") return;
  for (const typed of valuesOf(setting, given)) {
    const value = setting.argChoices ? typed.toLowerCase() : typed;
    try {
      const parsed = setting.parseArg?.(value, command.getOptionValue(key)) ?? value;
      command.setOptionValueWithSource(key, parsed, given.source);
    } catch (error) {
      given.refuse(`${quote(withoutPassword(typed))} is not valid`, messageOf(error));
    }
  }
}

export function variableFor({ variable, isList }: Setting): Given | undefined {
  const text = process.env[variable];
  if (!text) return undefined;
  return {
    value: isList ? text.split(",") : text,
    source: "env",
    refuse(problem, hint) {
      throw invalid(`${variable}: ${problem}`, hint);
    },
  };
}

function valuesOf(setting: Setting, { value: given, refuse }: Given): string[] {
  if (given === undefined || given === null) return [];
  const isMap = typeof given === "object" && !Array.isArray(given);
  const values: unknown[] =
    isMap && setting.flags.includes("=")
      ? Object.entries(given).flatMap(([key, value]) =>
          // Only a resource has several values under one key: the paths of its devices.
          (setting.name() === "resource" ? [value].flat() : [value]).map((each) =>
            typeof each === "object" ? each : `${key}=${each}`,
          ),
        )
      : [given].flat();
  const isPlain = (value: unknown): boolean => ["string", "boolean"].includes(typeof value);
  if (values.every(isPlain) && (setting.isList || isPlain(given))) return values.map(String);
  return refuse(
    `must be ${setting.isList ? "a list of values" : "one value"}`,
    "Check the indentation there, and put a value that starts with { or [ in quotes.",
  );
}
