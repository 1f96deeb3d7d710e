# Your own patient: see docs/extend.md. Other keys here are its arguments.
_target_: ???  # the import path of your class
