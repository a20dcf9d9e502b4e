const { readFileSync } = require("node:fs");

console.log(readFileSync(0, "utf8").length, readFileSync(0).length);
