// Node's own formatter, so that console.log prints what Node prints.

import "./web-globals.ts";

export { format, formatWithOptions, inspect } from "node-inspect-extracted";
