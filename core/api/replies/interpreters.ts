import * as z from "zod";
import { listingOf, texts, time } from "./common.ts";

export const InterpreterView = z.object({
  Name: z.string().describe("The engine that it serves"),
  SHA256: z.string(),
  Size: z.int(),
  WasmFeatures: texts.describe("What it needs of a node's Wasm runtime, beyond the usual"),
  AddedBy: z.string(),
  AddedAt: time,
});
export type InterpreterView = z.infer<typeof InterpreterView>;

export const InterpreterListing = listingOf(InterpreterView);
