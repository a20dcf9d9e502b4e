const fs = require("node:fs");
const { EventEmitter } = require("node:events");
const { basename } = require("node:path");
const { inherits } = require("node:util");
const { scale } = require("./lib/scale.cjs");

function Legacy() {
  EventEmitter.call(this);
}
inherits(Legacy, EventEmitter);

module.exports = { scale };
console.log(
  scale(2),
  basename(__filename),
  require.main === module,
  new Legacy() instanceof EventEmitter,
);
fs.promises.writeFile("work/out", "done").then(() => console.log(fs.readdirSync("work")));
