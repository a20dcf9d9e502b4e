import type * as z from "zod";
import { engineSchema } from "./engine-schema.ts";
import { jobFields, stepFields } from "./job-schema.ts";
import { type JsonSchema, JsonSchemaWriter } from "./json-schema.ts";
import { publisherSchema, sourceSchema } from "./spec-schema.ts";
import { taskSchema } from "./task-schema.ts";

/** The parts of a job that have a name in a JSON Schema. */
export const JOB_PARTS: Record<string, z.ZodType> = {
  Step: stepFields,
  Task: taskSchema,
  Engine: engineSchema,
  Source: sourceSchema,
  Publisher: publisherSchema,
};

let cached: JsonSchema | undefined;

/** The schema for editors. It has each field's shape, and leaves rules across fields to `job validate`. */
export function jobFileSchema(): JsonSchema {
  // The conversion takes tens of milliseconds, and the API serves it without a token.
  if (cached) return cached;
  const parts = Object.entries(JOB_PARTS);
  const references = new Map(parts.map(([name, part]) => [part, `#/definitions/${name}`]));
  const writer = new JsonSchemaWriter({ isLenient: true, references });
  cached = {
    // The newest draft that all common editors read in full.
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "Dunlin job",
    ...writer.inFull(jobFields),
    definitions: Object.fromEntries(parts.map(([name, part]) => [name, writer.inFull(part)])),
  };
  return cached;
}
