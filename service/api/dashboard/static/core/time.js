/** Waits, and then goes on waiting while the tab is hidden: nobody is looking, so nothing needs to be asked. */
export async function pause(milliseconds) {
  await new Promise((resume) => setTimeout(resume, milliseconds));
  while (document.hidden) {
    await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
  }
}
