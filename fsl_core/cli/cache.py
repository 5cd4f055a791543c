"""fewshot cache"""

from typing import Annotated

from typer import Option

from fsl_core.cli import options as o


def cache(output: o.PlainTerminal, clear: Annotated[bool, Option("--clear", help="Empty the cache.")] = False) -> None:
    """Show or clear the cache. Saved work is never touched."""
    from fsl_core.base.storage import remove_leftovers
    from fsl_core.encoders.embeddings.store import cache_usage, clear_cache

    cache_dir, work_dir = output.settings.cache_dir, output.settings.work_dir
    if clear:
        clear_cache(cache_dir)
        remove_leftovers(work_dir.rglob(".*.part"))
    usage = cache_usage(cache_dir)
    output.say(f"Cache: {cache_dir} ({sum(usage.values()) / 1e6:,.1f} MB)")
    for part, size in usage.items():
        output.say(f"  {part}: {size / 1e6:,.1f} MB")
    output.say(f"Saved work, which --clear leaves alone: {work_dir}")
    output.answer({"cache": str(cache_dir), "work": str(work_dir), "bytes": sum(usage.values()), "parts": usage})
