import * as z from "zod";
import { FAILURE_TEXT_MAX } from "../../base/failure.ts";
import { MiB } from "../../base/units.ts";
import {
  BUNDLE_VERSION,
  type Manifest,
  type OrderProgress,
  PLATFORMS,
  type Protocols,
  STAGES,
} from "../../model/upgrade.ts";
import { matching } from "./fields.ts";
import { idSchema } from "./node-schema.ts";
import { sha256Schema } from "./spec-schema.ts";

export const PART_BYTES_MAX = 128 * MiB;

export const protocolsSchema: z.ZodType<Protocols> = z.object({ min: z.int(), max: z.int() });

export const bundleVersionSchema: z.ZodType<string> = matching(
  BUNDLE_VERSION,
  "a bundle's version",
  "Write it like 1.2.0 or 1.2.0+node22. `dunlin bundle list` shows them.",
);

const part = z.object({ sha256: sha256Schema, size: z.int().positive().max(PART_BYTES_MAX) });

export const manifestSchema: z.ZodType<Manifest> = z.object({
  version: bundleVersionSchema,
  platform: z.enum(PLATFORMS),
  nodeVersion: z.string().max(32),
  protocols: protocolsSchema,
  program: part,
  runtime: part,
});

export const progressSchema: z.ZodType<OrderProgress> = z.object({
  id: idSchema,
  stage: z.enum(STAGES),
  reason: z.string().max(FAILURE_TEXT_MAX).optional(),
});
