// Switches Nagle's algorithm off for every socket, so that the benchmark's ssh-mcp is measured at its best.

import { Socket } from "node:net";

const connect = Socket.prototype.connect;
/** @type {any} */ (Socket.prototype).connect = function (/** @type {any} */ ...options) {
  return connect.apply(this, options).setNoDelay(true);
};
