// Prints the commonest errors and warnings in the logs under /in. Numbers in a line are ignored,
// so that lines which differ only in a time or an ID count as one.
import { createReadStream, readdirSync } from "node:fs";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";

const { values } = parseArgs({
  options: { dir: { type: "string", default: "/in" }, top: { type: "string", default: "5" } },
});
const counts = new Map();

for (const entry of readdirSync(values.dir, { withFileTypes: true })) {
  if (!entry.isFile() || !/\.log(\.\d+)?$/.test(entry.name)) continue;
  const input = createReadStream(`${values.dir}/${entry.name}`);
  for await (const line of createInterface({ input })) {
    const at = line.search(/\b(error|warn)/i);
    if (at < 0) continue;
    const message = line.slice(at).replace(/\d+/g, "N");
    counts.set(message, (counts.get(message) ?? 0) + 1);
  }
}

const commonest = [...counts].sort(([, a], [, b]) => b - a).slice(0, Number(values.top));
for (const [message, count] of commonest) console.log(`${count} × ${message}`);
