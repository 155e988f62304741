// The component's exports, which `davit build` puts beside a plugin's own code. A thrown string is the call's error.
/** @import { Hook } from "./hooks.js" */

import { Admission } from "./admission.js";
import { log } from "./call.js";
import { registered } from "./hooks.js";
import { encode, enterHook } from "./host.js";
import { Node } from "./node.js";
import { Reconcile } from "./reconcile.js";

/**
 * @template T
 * @param {() => T | Promise<T>} hook
 */
async function guard(hook) {
  enterHook();
  try {
    return await hook();
  } catch (error) {
    if (error instanceof Error && error.stack) log("error", error.stack);
    throw String(error);
  }
}

/**
 * @template Call
 * @param {Map<string, Hook<Call>>} hooks
 * @param {string} register
 * @param {new () => Call} Call
 */
function role(hooks, register, Call) {
  return async (/** @type {string} */ name) => {
    const hook = hooks.get(name);
    if (!hook) throw `no function is registered for the hook "${name}": call ${register}`;
    await guard(() => hook(new Call()));
  };
}

export const configureHook = { configure: () => guard(async () => encode((await registered.configure()) ?? {})) };
export const admissionHook = { admit: role(registered.admission, "onAdmit", Admission) };
export const reconcileHook = { reconcile: role(registered.reconcile, "onReconcile", Reconcile) };
export const nodeHook = { tick: role(registered.node, "onTick", Node) };
