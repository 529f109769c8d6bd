name: logged
uri: null  # models:/NAME/VERSION, models:/NAME@ALIAS or runs:/RUN_ID/NAME
