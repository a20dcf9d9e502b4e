require("node:fs").createReadStream("work/none").resume();
console.log("started");
