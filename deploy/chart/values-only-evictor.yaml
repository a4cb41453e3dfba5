# Puts every pod's taint eviction behind podberth's brake: see docs/install.md.
evict: all
evictBrake: 3
