import { createInterface } from "node:readline";

console.log(process.stdin.isTTY, process.stdout.isTTY);
for await (const line of createInterface({ input: process.stdin }))
  console.log(line.length, line.slice(0, 8));
