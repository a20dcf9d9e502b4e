// This file is bundled on its own, so that the dashboard's first load stays small.
export * as yaml from "yaml";
export { decodeText } from "../../../../core/base/text.ts";
