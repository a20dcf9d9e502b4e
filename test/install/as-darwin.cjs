// Loaded before the command and its runner by without-linux.test.ts.
const { syncBuiltinESMExports } = require("node:module");
const os = require("node:os");

Object.defineProperty(process, "platform", { value: "darwin" });
// LevelDB's binary must still be Linux's.
process.env.npm_config_platform = "linux";
// The runner inherits no variables, so it is started through a script that loads this too.
process.execPath = process.env.NODE_AS_DARWIN ?? process.execPath;

// Node answers these on any system, but on Linux it needs /proc for that.
process.memoryUsage.rss = () => 64 * 2 ** 20;
os.cpus = () => [{ model: "", speed: 0, times: {} }];
syncBuiltinESMExports();
