extends: glue/mrpc
