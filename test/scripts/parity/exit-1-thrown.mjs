process.on("exit", (code) => console.log("exit", code));
setTimeout(() => console.log("never"), 50);
await null;
throw new Error("after an await");
