console.log("waiting");
console.error("Newer versions of Node warn here.");
await new Promise(() => {});

export {};
