// Emits each log line that reports an error, with the node and the log that it came from.
const ERROR = /\b(ERROR|FATAL|CRITICAL)\b/;

/** @type {Script.OnMessage} */
export function onMessage({ topic, text }, _state, emit) {
  if (ERROR.test(text)) emit({ node: process.env.DUNLIN_NODE_ID, file: topic, line: text });
}
