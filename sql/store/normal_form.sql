SELECT formatQuerySingleLine({text:String})
