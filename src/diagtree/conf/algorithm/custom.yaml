# Your own algorithm: see docs/extend.md. Other keys here are its arguments.
_target_: ???
