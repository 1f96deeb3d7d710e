# Short names for the parts that ship with diagtree and plug in as a user's would.
clinic: diagtree.toy.clinic.Clinic
tiny: diagtree.toy.config.TinyModel
treating_clinic: diagtree.toy.treating.TreatingClinic
