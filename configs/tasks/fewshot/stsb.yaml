extends: glue/stsb
