console.log("before");
process.exitCode = "ENOENT";
