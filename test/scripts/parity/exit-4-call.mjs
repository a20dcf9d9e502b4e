import { writeFileSync } from "node:fs";

writeFileSync("work/before", "kept");
console.log("leaving");
try {
  process.exit(260);
} finally {
  console.log("never");
}
